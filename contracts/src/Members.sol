// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Records, Share} from "./Records.sol";
import {Signatures} from "./Signatures.sol";
import {Member, Storage, chainTime} from "./Storage.sol";

/// @title Who belongs to the consortium
library Members {
    uint8 internal constant PROVIDER = 1;
    uint8 internal constant SUPERNODE = 2;
    uint8 internal constant REQUESTER = 4;
    uint8 private constant ALL_ROLES = 15;
    uint256 internal constant MAX_TEXT = 200;

    event MemberAdmitted(address indexed member, string name, uint8 roles, string organisation, uint64 time);
    event MemberRevoked(address indexed member, string name, uint64 time);
    event MemberAnnounced(address indexed member, bytes exchangeKey, string url, uint64 time);
    event MemberRotated(address indexed member, address indexed successor, uint64 expiry, bytes proof, uint64 time);
    event GrantRevoked(address indexed requester, bytes32 indexed grant, uint64 time);

    /// @notice {account} is not an active member. The admin admits members.
    error NotMember(address account);
    /// @notice The member {name} is not admitted as a {role}. The admin grants roles.
    error MissingRole(string name, string role);
    /// @notice No member is named {name}.
    error UnknownMember(string name);
    /// @notice Another member is named {name}. Choose another name.
    error NameTaken(string name);
    /// @notice The address {account} is zero, or a member holds or once held it. Use a new key.
    error AddressTaken(address account);
    /// @notice A member needs at least one of the four roles, and {roles} is no set of them.
    error BadRoles(uint8 roles);
    /// @notice The {field} has a length of {length}; it must be from {least} to {most}.
    error BadLength(string field, uint256 length, uint256 least, uint256 most);
    /// @notice The key of {successor} did not sign this rotation.
    error BadRotation(address successor);

    function admit(Storage storage s, address account, string calldata name, uint8 roles, string calldata organisation)
        external
    {
        requireLength("name", bytes(name).length, 1, MAX_TEXT);
        requireLength("organisation", bytes(organisation).length, 1, MAX_TEXT);
        if (roles == 0 || roles > ALL_ROLES) revert BadRoles(roles);
        uint64 number = s.numberOf[name];
        if (number == 0) {
            number = ++s.memberCount;
            s.numberOf[name] = number;
            s.members[number].name = name;
            _assign(s, number, account);
        }
        Member storage entry = s.members[number];
        if (entry.address_ != account) revert NameTaken(name);
        entry.roles = roles;
        entry.active = true;
        entry.organisation = organisation;
        emit MemberAdmitted(account, name, roles, organisation, chainTime());
    }

    function revoke(Storage storage s, string calldata name) external {
        if (s.numberOf[name] == 0) revert UnknownMember(name);
        Member storage entry = s.members[s.numberOf[name]];
        entry.active = false;
        emit MemberRevoked(entry.address_, name, chainTime());
    }

    function announce(Storage storage s, bytes calldata exchangeKey, string calldata url) external {
        Member storage entry = s.members[_requireMember(s, msg.sender)];
        if (exchangeKey.length != 0) requireLength("exchange key", exchangeKey.length, 32, 32);
        requireLength("URL", bytes(url).length, 0, MAX_TEXT);
        entry.exchangeKey = exchangeKey;
        entry.url = url;
        emit MemberAnnounced(msg.sender, exchangeKey, url, chainTime());
    }

    function rotate(Storage storage s, address successor, uint64 expiry, bytes calldata proof) external {
        uint64 number = _requireMember(s, msg.sender);
        Signatures.requireFresh(expiry);
        bytes32 digest = Signatures.digest(s, Records.hashRotation(msg.sender, successor, expiry));
        if (Signatures.signer(digest, proof) != successor) revert BadRotation(successor);
        _assign(s, number, successor);
        emit MemberRotated(msg.sender, successor, expiry, proof, chainTime());
    }

    function revokeGrant(Storage storage s, bytes32 grant) external {
        s.revokedGrants[requireRole(s, msg.sender, REQUESTER)][grant] = true;
        emit GrantRevoked(msg.sender, grant, chainTime());
    }

    function grantRevoked(Storage storage s, address requester, bytes32 grant) external view returns (bool) {
        uint64 number = numberAt(s, requester);
        if (s.revokedGrants[number][grant]) return true;
        address earlier = s.addressAtTakeover[number];
        return earlier != address(0) && s.predecessor.grantRevoked(earlier, grant);
    }

    function credit(Storage storage s, address provider, Share calldata share) internal {
        Member storage entry = s.members[s.numberAt[provider]];
        entry.credits += share.credit;
        entry.jobs += 1;
        entry.expulsions += share.expelled ? 1 : 0;
    }

    /// @dev The number of the member that holds or held this address, here or before an upgrade. Or zero.
    function numberAt(Storage storage s, address account) internal view returns (uint64 number) {
        number = s.numberAt[account];
        if (number != 0 || address(s.predecessor) == address(0)) return number;
        // slither-disable-next-line calls-loop
        return s.numberOf[s.predecessor.member(account).name];
    }

    /// @dev The number of the active member with this role whose current address this is, or zero.
    function acting(Storage storage s, address account, uint8 role) internal view returns (uint64) {
        uint64 number = s.numberAt[account];
        Member storage entry = s.members[number];
        return entry.active && entry.address_ == account && entry.roles & role != 0 ? number : 0;
    }

    function requireRole(Storage storage s, address account, uint8 role) internal view returns (uint64 number) {
        number = acting(s, account, role);
        if (number == 0) {
            string memory missing = role == PROVIDER ? "provider" : role == SUPERNODE ? "supernode" : "requester";
            revert MissingRole(s.members[_requireMember(s, account)].name, missing);
        }
    }

    function requireLength(string memory field, uint256 length, uint256 least, uint256 most) internal pure {
        if (length < least || length > most) revert BadLength(field, length, least, most);
    }

    function _requireMember(Storage storage s, address account) private view returns (uint64 number) {
        number = acting(s, account, ALL_ROLES);
        if (number == 0) revert NotMember(account);
    }

    function _assign(Storage storage s, uint64 number, address account) private {
        if (account == address(0) || numberAt(s, account) != 0) revert AddressTaken(account);
        s.numberAt[account] = number;
        s.members[number].address_ = account;
    }
}
