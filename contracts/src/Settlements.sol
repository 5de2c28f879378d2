// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Datasets} from "./Datasets.sol";
import {Members} from "./Members.sol";
import {Cost, Records, Seat, Settlement, SignedSettlement, Terms} from "./Records.sol";
import {Signatures} from "./Signatures.sol";
import {Job, JobState, Storage, chainTime} from "./Storage.sol";

/// @title Closing a job, and freeing what it did not spend
library Settlements {
    event JobClosed(bytes32 indexed job, address sender, string cause, uint64 time);
    event JobSettled(bytes32 indexed job, Settlement settlement, bytes signature, uint64 time);

    /// @notice The job {job} is not open: it was never opened, or it has ended.
    error JobNotOpen(bytes32 job);
    /// @notice The job {job} was not opened with these terms.
    error WrongTerms(bytes32 job);
    /// @notice Only a supernode may close job {job} before its deadline, {deadline}.
    error TooEarlyToClose(bytes32 job, uint64 deadline);
    /// @notice The settlement of data set {dataset} in job {job} is used, lapsed, above the reservation, or not signed by that seat's provider.
    error BadSettlement(bytes32 job, bytes32 dataset);

    function close(
        Storage storage s,
        Terms calldata terms,
        string calldata cause,
        SignedSettlement[] calldata settlements
    ) external {
        requireOpen(s, terms).state = JobState.Closed;
        if (chainTime() <= terms.deadline && Members.acting(s, msg.sender, Members.SUPERNODE) == 0) {
            revert TooEarlyToClose(terms.job, terms.deadline);
        }
        Members.requireLength("cause", bytes(cause).length, 0, Members.MAX_TEXT);
        emit JobClosed(terms.job, msg.sender, cause, chainTime());
        settleAll(s, terms, settlements);
    }

    function settle(Storage storage s, Terms calldata terms, SignedSettlement calldata signed) external {
        if (s.jobs[terms.job].terms != Records.hash(terms)) revert WrongTerms(terms.job);
        if (!_settle(s, terms, signed, _seatOf(terms.seats, signed.settlement.dataset, 0))) {
            revert BadSettlement(terms.job, signed.settlement.dataset);
        }
    }

    /// @dev Passes over those that do not hold, so that no provider can stop a job from ending.
    function settleAll(Storage storage s, Terms calldata terms, SignedSettlement[] calldata settlements) internal {
        for (uint256 i = 0; i < settlements.length; ++i) {
            _settle(s, terms, settlements[i], _seatOf(terms.seats, settlements[i].settlement.dataset, i));
        }
    }

    function requireOpen(Storage storage s, Terms calldata terms) internal view returns (Job storage job) {
        job = s.jobs[terms.job];
        if (job.state != JobState.Open) revert JobNotOpen(terms.job);
        if (job.terms != Records.hash(terms)) revert WrongTerms(terms.job);
    }

    function _settle(Storage storage s, Terms calldata terms, SignedSettlement calldata signed, uint256 index)
        private
        returns (bool)
    {
        Job storage job = s.jobs[terms.job];
        Cost calldata spent = signed.settlement.spent;
        if (index == terms.seats.length || (job.settled >> index) & 1 != 0) return false;
        if (signed.settlement.job != terms.job || chainTime() > signed.settlement.expiry) return false;
        if (spent.mu2 > terms.cost.mu2 || spent.delta > terms.cost.delta) return false;
        if (_signingProvider(s, signed) != Members.numberAt(s, terms.seats[index].provider)) return false;

        job.settled |= uint192(1) << uint8(index);
        Datasets.free(s, terms.seats[index], Cost(terms.cost.mu2 - spent.mu2, terms.cost.delta - spent.delta));
        emit JobSettled(terms.job, signed.settlement, signed.signature, chainTime());
        return true;
    }

    function _signingProvider(Storage storage s, SignedSettlement calldata signed) private view returns (uint64) {
        bytes32 digest = Signatures.digest(s, Records.hash(signed.settlement));
        return Members.acting(s, Signatures.signer(digest, signed.signature), Members.PROVIDER);
    }

    /// @dev The data set's seat, or the number of seats if it has none. The search begins at `hint`.
    function _seatOf(Seat[] calldata seats, bytes32 id, uint256 hint) private pure returns (uint256) {
        for (uint256 step = 0; step < seats.length; ++step) {
            uint256 index = (hint + step) % seats.length;
            if (seats[index].dataset == id) return index;
        }
        return seats.length;
    }
}
