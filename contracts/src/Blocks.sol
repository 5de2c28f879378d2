// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Jobs} from "./Jobs.sol";
import {Block, Records, Seat, Share, SignedSettlement, Terms} from "./Records.sol";

/// @title Proof of training quality: the quorum, the election and the chain of blocks
abstract contract Blocks is Jobs {
    uint256 private constant COMMITTEE = 16;
    uint32 private constant UNSCORED = type(uint32).max;
    uint256 private constant LEAD_DELAY = 5 seconds;
    uint256 private constant CLOCK_SKEW = 60 seconds;

    /// @notice The number of the latest block. The first is 1.
    uint64 public height;
    /// @notice The hash of the latest block, or zero.
    bytes32 public head;
    /// @notice The latest job with this fingerprint that has a block, or zero.
    mapping(bytes32 fingerprint => bytes32 job) public cached;

    /// @dev `votes` holds only the signatures that counted.
    event BlockCommitted(
        bytes32 indexed job,
        uint64 indexed number,
        bytes32 hash,
        bytes32 parent,
        address leader,
        Block block_,
        bytes[] votes,
        uint64 time
    );

    /// @notice The block belongs to job {found}, not to job {job}.
    error WrongJob(bytes32 job, bytes32 found);
    /// @notice The block's time, {time}, is not between the job's opening, {opened}, and its deadline, {deadline}.
    error BadBlockTime(uint64 time, uint64 opened, uint64 deadline);
    /// @notice The block of job {job} has {votes} valid votes of the committee, and needs {needed}.
    error NoQuorum(bytes32 job, uint256 votes, uint256 needed);
    /// @notice {sender} may not send this block: it is not on the committee, or is expelled or unscored.
    error NotLeader(address sender);
    /// @notice {sender} did not win the election. With rank {rank} it may send the block from {turn}, if nobody has by then.
    error NotYourTurn(address sender, uint256 rank, uint256 turn);

    /// @notice End a job with its block. The sender must have won the election, or waited its turn.
    /// @param votes Signatures over the block, in any order. Those that do not count are passed over.
    /// @param settlements Those that do not hold are passed over. What is not settled stays spent.
    function commit(
        Terms calldata terms,
        Block calldata block_,
        bytes[] calldata votes,
        SignedSettlement[] calldata settlements
    ) external {
        Job storage job = _end(terms, State.Committed);
        _requireFits(terms, block_, job.opened);
        bytes[] memory counted = _requireQuorum(_committee(terms), block_, votes);
        _requireTurn(_committee(terms), block_);

        cached[terms.fingerprint] = terms.job;
        for (uint256 i = 0; i < block_.shares.length; ++i) {
            _credit(terms.seats[i].provider, block_.shares[i]);
        }
        _link(job.terms, block_, counted);
        _settleAll(terms, settlements);
    }

    function _link(bytes32 termsHash, Block calldata block_, bytes[] memory votes) private {
        bytes32 parent = head;
        head = keccak256(abi.encode(parent, ++height, termsHash, Records.hash(block_), msg.sender));
        emit BlockCommitted(block_.job, height, head, parent, msg.sender, block_, votes, clock());
    }

    function _requireFits(Terms calldata terms, Block calldata block_, uint64 opened) private view {
        if (block_.job != terms.job) revert WrongJob(terms.job, block_.job);
        _requireLength("list of shares", block_.shares.length, terms.seats.length, terms.seats.length);
        _requireFresh(block_.expiry);
        if (block_.time + CLOCK_SKEW < opened || block_.time > terms.deadline) {
            revert BadBlockTime(block_.time, opened, terms.deadline);
        }
    }

    /// @dev More than two thirds of the committee. Expulsion and revocation never lower that number.
    function _requireQuorum(Seat[] calldata committee, Block calldata block_, bytes[] calldata votes)
        private
        view
        returns (bytes[] memory counted)
    {
        bytes32 digest = _digest(Records.hash(block_));
        bytes[] memory bySeat = new bytes[](committee.length);
        uint256 count = 0;
        for (uint256 i = 0; i < votes.length; ++i) {
            uint256 seat = _seatHeldBy(committee, _signer(digest, votes[i]));
            if (seat < committee.length && bySeat[seat].length == 0) {
                bySeat[seat] = votes[i];
                ++count;
            }
        }
        uint256 needed = 2 * committee.length / 3 + 1;
        if (count < needed) revert NoQuorum(block_.job, count, needed);
        counted = new bytes[](count);
        for (uint256 seat = committee.length; count > 0; --seat) {
            if (bySeat[seat - 1].length != 0) counted[--count] = bySeat[seat - 1];
        }
    }

    /// @dev Candidates rank by score, then by their seat's address. Each rank waits LEAD_DELAY longer.
    function _requireTurn(Seat[] calldata committee, Block calldata block_) private view {
        uint256 own = _seatHeldBy(committee, msg.sender);
        if (own == committee.length || !_mayLead(block_.shares, own)) revert NotLeader(msg.sender);
        uint32 ownScore = block_.shares[own].score;
        uint256 rank = 0;
        for (uint256 i = 0; i < committee.length; ++i) {
            uint32 score = block_.shares[i].score;
            bool ahead = score < ownScore || (score == ownScore && committee[i].provider < committee[own].provider);
            if (ahead && _mayLead(block_.shares, i)) ++rank;
        }
        uint256 turn = block_.time + rank * LEAD_DELAY;
        if (rank != 0 && clock() < turn) revert NotYourTurn(msg.sender, rank, turn);
    }

    /// @dev The seat of the active provider whose current address this is, or the committee's size.
    function _seatHeldBy(Seat[] calldata committee, address account) private view returns (uint256 seat) {
        uint64 provider = _acting(account, PROVIDER);
        while (seat < committee.length && _numberAt[committee[seat].provider] != provider) ++seat;
    }

    function _committee(Terms calldata terms) private pure returns (Seat[] calldata) {
        return terms.seats[:terms.seats.length < COMMITTEE ? terms.seats.length : COMMITTEE];
    }

    function _mayLead(Share[] calldata shares, uint256 seat) private pure returns (bool) {
        return !shares[seat].expelled && (shares[seat].score != UNSCORED || shares.length == 1);
    }
}
